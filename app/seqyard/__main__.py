from seqyard.cli import main

main()
