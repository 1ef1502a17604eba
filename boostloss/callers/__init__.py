"""All reading of the call stack: a file for each library, with the names that it relies on."""
