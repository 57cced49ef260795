"""The public models, which join input, fitting, selection and reports."""
