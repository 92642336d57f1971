"""Episodes in, model out: the one-step template of a recurrent SPMN. Nothing here plans."""
