"""What only the correlator paper needs: floors, orders of correlation and starting guesses."""
