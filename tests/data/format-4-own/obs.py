from hpcnqs import Observable, exchange


class OrderParameter(Observable):
    def terms(self, model):
        return [exchange(model.lattice().bonds(along="x"), 1.0)]
