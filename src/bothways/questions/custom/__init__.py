"""What stands behind `infer`."""
