"""One pass: observe, plan, act, write status."""
