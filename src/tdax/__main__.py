from tdax.cli import main

main()
