"""Problems to learn on: finite MDPs and a thin layer over gymnax."""
