"""A compiler for users' models: trace to a graph, differentiate it, schedule it, and emit LLVM IR."""
