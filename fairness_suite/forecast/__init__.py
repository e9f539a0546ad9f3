"""What a policy's run would cost, and what it could certify, before any model is asked."""
