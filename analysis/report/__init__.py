"""HTML reports of runs and studies, and their figures.

`sections` and `views` turn a run into parts (plots, tables, animations), and `page` renders them.
"""
