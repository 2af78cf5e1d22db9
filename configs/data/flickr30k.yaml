name: flickr30k
