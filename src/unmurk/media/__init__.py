"""Pictures and videos on disk. The only package that imports PyAV."""
