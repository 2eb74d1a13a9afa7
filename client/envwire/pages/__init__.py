"""The playground and the report. `static/` holds what the browser runs, as it is served."""
