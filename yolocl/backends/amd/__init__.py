"""fp16 on the matrix cores of AMD's RDNA 3 and 4."""
