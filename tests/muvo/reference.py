"""The equations again, one image and one class at a time, sharing no code with the package."""

import torch


def softmax(z):
    return z.exp() / z.exp().sum()


def cosine(a, b):
    return (a * b).sum() / (a.norm() * b.norm())


def mean(values):
    return sum(values) / len(values)


def cross_entropy(logits, labels):  # Eq. 4
    return mean([-softmax(z)[y].log() for z, y in zip(logits, labels, strict=True)])


def compute_debiased_loss(weak, strong, bank, factor, threshold):  # Eq. 6 to 9
    losses = []
    for z_weak, z_strong in zip(weak.detach(), strong, strict=True):
        teacher = softmax(z_weak - factor * bank.log())
        student = softmax(z_strong + factor * bank.log())
        losses.append(-float(teacher.max() >= threshold) * student[teacher.argmax()].log())
    return mean(losses)


def compute_negative_loss(strong, negatives):  # Eq. 12
    return mean(
        [
            mean([-(1 - softmax(z)[c]).log() for c in range(len(z)) if marked[c]])
            for z, marked in zip(strong, negatives, strict=True)
        ]
    )


def compute_consistency_loss(first, second):  # Eq. 13
    pairs = zip(first, second, strict=True)
    return mean(
        [(p - q) ** 2 for a, b in pairs for p, q in zip(softmax(a), softmax(b), strict=True)]
    )


def compute_contrastive_loss(
    feature, label, prototypes, temperature
):  # Eq. 16; prototypes is a dict
    if label not in prototypes:
        return 0 * feature.sum()
    scores = {c: (cosine(feature, p) / temperature).exp() for c, p in prototypes.items()}
    return -(scores[label] / sum(scores.values())).log()


def compute_cluster_loss(feature, queue):  # Eq. 17
    return mean([1 - cosine(feature, kept) for kept in queue]) if queue else 0 * feature.sum()


def average_by_class(losses, labels, classes):
    groups = [[v for v, y in zip(losses, labels, strict=True) if y == c] for c in range(classes)]
    return sum(mean(group) for group in groups if len(group) >= 2) / classes


def compute_entropy(logits):
    return mean([-(softmax(z) * softmax(z).log()).sum() for z in logits])


def compute_clustering_loss(weak, strong, features):
    tops = [set(sorted(range(len(row)), key=lambda i: -row[i])[:5]) for row in features.tolist()]
    losses = []
    for i, z_weak in enumerate(weak):
        for j, z_strong in enumerate(strong):
            agreement = torch.dot(softmax(z_weak), softmax(z_strong))
            losses.append(-((agreement if tops[i] == tops[j] else 1 - agreement) + 1e-7).log())
    return mean(losses)


def compute_sla_loss(features, logits, centres):
    losses = []
    for feature, z in zip(features.detach(), logits, strict=True):
        soft = softmax(torch.stack([-0.6 * (20 * feature - 20 * c).norm() for c in centres]))
        losses.append(-(soft * softmax(z).log()).sum())
    return mean(losses)
