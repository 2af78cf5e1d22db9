name: coco
