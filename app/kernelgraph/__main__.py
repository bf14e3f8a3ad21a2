from kernelgraph.cli import main

main()
