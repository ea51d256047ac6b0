class Fit:
    def __init__(self, model, design, data, sample, priors, seed, notes, record=None, diagnostics=None, source=None):
        self.sample, self.record, self.diagnostics, self.priors = sample, record, diagnostics, priors
