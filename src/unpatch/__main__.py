from unpatch.cli import main

main()
