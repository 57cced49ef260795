import numpy as np

import batten as bt


def noisy_wave(n):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(n))
    return x, np.sin(12 * x) + 0.3 * rng.standard_normal(n)


class Fit:
    params = (100, 10_000, 1_000_000), (1, None)
    param_names = "n", "n_threads"

    def setup(self, n, n_threads):
        self.x, self.y = noisy_wave(n)
        order = np.random.default_rng(1).permutation(n)
        self.shuffled = self.x[order], self.y[order]

    def time_given_lam(self, n, n_threads):
        bt.SmoothingSpline(lam=n * 1e-6, n_threads=n_threads).fit(self.x, self.y)

    def time_given_lam_shuffled(self, n, n_threads):
        bt.SmoothingSpline(lam=n * 1e-6, n_threads=n_threads).fit(*self.shuffled)

    def time_given_df(self, n, n_threads):
        bt.SmoothingSpline(df=12, n_threads=n_threads).fit(self.x, self.y)


class Choose:
    params = (100, 10_000), ("auto", "gcv", "loocv", "reml", "kfold")
    param_names = "n", "criterion"

    def setup(self, n, criterion):
        self.x, self.y = noisy_wave(n)

    def time_fit(self, n, criterion):
        bt.SmoothingSpline(criterion=criterion).fit(self.x, self.y)


class Evaluate:
    params = (100, 1_000_000), ("sorted", "shuffled")
    param_names = "n", "order"

    def setup(self, n, order):
        self.fit = bt.SmoothingSpline().fit(*noisy_wave(100))
        x = np.random.default_rng(1).random(n)
        self.x = np.sort(x) if order == "sorted" else x
        self.fit.band([0.5])

    def time_predict(self, n, order):
        self.fit.predict(self.x)

    def time_band(self, n, order):
        self.fit.band(self.x)


class Large:
    def setup(self):
        self.x, self.y = noisy_wave(10_000_000)

    def peakmem_fit(self):
        bt.SmoothingSpline().fit(self.x, self.y)

    def time_fit(self):
        bt.SmoothingSpline().fit(self.x, self.y)
