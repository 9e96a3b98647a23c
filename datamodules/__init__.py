"""DataModules for domain adaptation: file listing, decoding, caching, sampling and augmentation."""

import lazy_loader  # So that `datamodules.errors` loads no torch.

_EXPORTS = {"base": ["AdaptationDataModule"], "image_folder": ["ImageFolderDataModule"]}
_EXPORTS |= {"coil20": ["Coil20DataModule"], "shapes": ["ShapesDataModule"]}
_EXPORTS |= {"torch_datasets": ["DatasetDataModule"], "batch_spec": ["BatchSpec"]}
_EXPORTS["visda"] = ["VisdaDataModule"]
_EXPORTS["ssda"] = ["DomainNetDataModule", "Office31DataModule", "OfficeHomeDataModule"]
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
