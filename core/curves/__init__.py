"""What any random curve can do, and the curves that fall by jumps."""
