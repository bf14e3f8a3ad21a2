"""The node canvas: NodeGraphQt draws it and reports gestures, and the document decides."""
