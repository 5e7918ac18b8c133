"""Data preparation for realtime/pretrain_nano.yaml."""
