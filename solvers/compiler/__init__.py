"""How kernels are compiled, cached and threaded: the only users of numba's and LLVM's internals."""
