from kernelgraph.compiler.importing import Importer as Importer
from kernelgraph.compiler.importing import packages_from as packages_from
