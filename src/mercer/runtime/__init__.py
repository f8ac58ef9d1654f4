"""What belongs to the process: threads, the allocator and Dask."""
