"""The way back out: the rows of a set as JSONL, Parquet, folders of images, Megatron files or COCO."""
