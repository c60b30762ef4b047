"""Models, sectors, observables and exact diagonalisation."""
