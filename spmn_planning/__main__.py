from spmn_planning.cli import main

main()
