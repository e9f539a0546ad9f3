"""What runs in the training or merging process."""
