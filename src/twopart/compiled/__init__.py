"""What every compiled kernel is built from: vector lanes, maths on them, a cache, threads."""
