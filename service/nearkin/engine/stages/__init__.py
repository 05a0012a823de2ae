"""The stages after retrieval: grouping, diversity and the next page.

They see a search only as a `Retriever`, so they serve every kind of search, wherever it runs.
"""
