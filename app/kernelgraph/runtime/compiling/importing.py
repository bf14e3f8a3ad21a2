from kernelgraph.compiler.importing import Importer as Importer
