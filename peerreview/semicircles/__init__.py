"""The paper's review policy: semicircles in a 2-D embedding, with retries."""
