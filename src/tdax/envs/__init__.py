"""Problems to learn on: finite MDPs, and the catalogue of names."""
