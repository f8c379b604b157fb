"""Devices, processes, whole files and pretrained models."""
