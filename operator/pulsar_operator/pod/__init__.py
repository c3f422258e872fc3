"""Start scripts. They run in the Pulsar image, so they may import only kazoo and each other."""
