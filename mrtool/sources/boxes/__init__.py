"""Images with boxes for object detection: COCO and Pascal VOC."""
