"""Works out, on the workbench, what an entity's files say: the rows that its builder merges."""
