"""`jobyard init`: from what a host has, to its entry in an inventory."""
