name: flickr8k
