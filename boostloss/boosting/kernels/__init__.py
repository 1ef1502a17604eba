"""The formulas for one row, and what runs them on many: NumPy, LLVM, tables and threads."""
