//! Rate limits as tower layers: five algorithms, quota trees, bounded memory.
