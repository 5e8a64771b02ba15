"""Pólya trees."""
