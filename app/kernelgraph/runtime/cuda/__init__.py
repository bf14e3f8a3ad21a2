"""What only a GPU needs: a pool of its memory, fault checks that do not wait, and CUDA graphs."""
