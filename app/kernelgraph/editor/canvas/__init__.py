"""The node canvas. NodeGraphQt draws it and reports gestures, which become edits of the document."""
