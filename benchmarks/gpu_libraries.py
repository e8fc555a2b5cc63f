"""The same operations in Plait, CuPy and PyTorch, each written as its users would write it."""

import numpy as np

from plait import nd
from plait.stress.pipeline import peaks


class Plait:
    name = "Plait"
    download, wait = staticmethod(nd.NDArray.asnumpy), staticmethod(nd.waitall)
    peaks, softmax, dot = staticmethod(peaks), staticmethod(nd.softmax), staticmethod(nd.dot)
    sum, max, take = staticmethod(nd.sum), staticmethod(nd.max), staticmethod(nd.take)

    def upload(self, values):
        return nd.array(values, dtype=values.dtype)

    def draw(self, shape):
        return nd.random.uniform(0, 10, shape)

    def topk(self, rows, k):
        return nd.topk(rows, k=k, ret_typ="both")[0]

    def transpose(self, matrix):
        return nd.transpose(matrix)


class CuPy:
    name = "CuPy"

    def __init__(self, cupy):
        self.xp, self.upload, self.download = cupy, cupy.asarray, cupy.asnumpy
        self.sum, self.max, self.dot = cupy.sum, cupy.max, cupy.dot

    def wait(self):
        self.xp.cuda.get_current_stream().synchronize()

    def draw(self, shape):
        return self.xp.random.uniform(0, 10, shape, dtype=np.float32)

    def softmax(self, rows):
        powers = self.xp.exp(rows - rows.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    def take(self, table, indices):
        return table[indices]

    def transpose(self, matrix):
        return self.xp.ascontiguousarray(matrix.T)

    def topk(self, rows, k):
        return self._ranked(rows, k)[0]

    def _ranked(self, rows, k):
        """CuPy has no top-k, and its `argpartition` waits for the device, so this sorts."""
        at = rows.argsort(axis=-1)[..., : -k - 1 : -1]
        return self.xp.take_along_axis(rows, at, axis=-1), at

    def peaks(self, heat, k):
        xp, (batch, classes, _, width) = self.xp, heat.shape
        scores, at = self._ranked(heat.reshape(batch, classes, -1), k)
        b = xp.arange(batch).repeat(classes * k)
        c = xp.tile(xp.arange(classes).repeat(k), batch)
        index = xp.concatenate([part.reshape(1, -1) for part in (b, c, at // width, at % width)])
        return scores, heat[tuple(index)].reshape(batch, classes, k)


class PyTorch:
    name = "PyTorch"

    def __init__(self, torch, device="cuda"):
        self.torch, self.device = torch, torch.device(device)
        self.sum, self.max, self.dot = torch.sum, torch.max, torch.mm
        self.wait = getattr(torch, self.device.type).synchronize

    def upload(self, values):
        return self.torch.from_numpy(values).to(self.device)

    def download(self, tensor):
        return tensor.cpu().numpy()

    def draw(self, shape):
        return self.torch.empty(shape, device=self.device).uniform_(0, 10)

    def softmax(self, rows):
        return self.torch.softmax(rows, -1)

    def take(self, table, indices):
        return self.torch.index_select(table, 0, indices)

    def transpose(self, matrix):
        return matrix.T.contiguous()

    def topk(self, rows, k):
        return self.torch.topk(rows, k)[0]

    def peaks(self, heat, k):
        torch, (batch, classes, _, width) = self.torch, heat.shape
        scores, at = torch.topk(heat.reshape(batch, classes, -1), k)
        b = torch.arange(batch, device=self.device).repeat_interleave(classes * k)
        c = torch.arange(classes, device=self.device).repeat_interleave(k).repeat(batch)
        index = torch.cat([part.reshape(1, -1) for part in (b, c, at // width, at % width)])
        return scores, heat[index.unbind()].reshape(batch, classes, k)
