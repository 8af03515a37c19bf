"""Compiled sparse loops. Arrays in, arrays out: the callers in `bdlsparse.sparse` check every input."""
