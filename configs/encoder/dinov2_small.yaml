name: dinov2_small
