"""Folders of images with boxes, as YOLO, Pascal VOC and COCO save them."""
