"""What expseek costs in CPU, memory, model calls and prompt characters."""
