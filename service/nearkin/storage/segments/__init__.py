"""Segments: immutable batches of rows, and the fields that make them searchable.

A segment's rows are in a stable order, which no model shapes: by namespace, then by number. A row
is known by its position in that order. Each field has files of its own and an order of its own, and
its entries name their rows by position. So a field may leave a row out, or list it twice.

    INDEX-SEGMENT.rows       namespaces, ids, numbers, metadata and postings; see `segment`
    INDEX-SEGMENT.vectors    the unnamed dense field's vectors, if it keeps them; see `dense`
    INDEX-SEGMENT.codes      its codes, once it has a model
    INDEX-SEGMENT.vectorsN,
    INDEX-SEGMENT.codesN     the same for the Nth named dense field, in the order of the names
    INDEX-SEGMENT.text       the words of its text fields, if the index has any; see `sparse`
    INDEX-SEGMENT.sparse     its sparse vectors, if the index has any; see `sparse`

An array that would say nothing is left out: rows that are all in the default namespace have no
array of namespaces, and an order that is the rows' own has no array of positions. That also covers
format 1, in which every column is in the order of the codes.
"""
